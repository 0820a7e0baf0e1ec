# Snakemake loads this for every launch, over any --profile. So set neither `cores` nor `jobs` here.

# Each key has a guard of its own, which lets launches overlap and a killed one be repeated.
nolock: true
# A result's path names its cause, so Snakemake need not look for changes.
rerun-triggers: [mtime]
# One failed sweep does not stop the others.
keep-going: true
scheduler: greedy
