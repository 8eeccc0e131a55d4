"""MemryX MX3 modules, through the user's own SDK."""
