"""The pictures and tables of `snakemake --report`. They are drawn when a report is asked for."""
