"""What is stored under results/, and how it is written safely."""
