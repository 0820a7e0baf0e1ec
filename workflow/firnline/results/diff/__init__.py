"""How two runs differ. `facts` describes one, and `comparison` sets two side by side."""
