"""What a stage declares, and where the declarations are found."""
