"""How a trainer is called (a function, a program), and where (this process, Ray)."""
