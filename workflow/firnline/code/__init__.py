"""The user's code: frozen at launch, and watched while it runs."""
