# For sites that want conda. From the root of the checkout:
#   conda env create --file envs/environment.yaml && conda activate firnline
#   pip install --no-deps --editable .
name: firnline
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - torch==2.13.0
      - -r requirements.txt
