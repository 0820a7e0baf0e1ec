"""Reading CSV and Parquet tables of gauge readings and of stations' attributes."""
