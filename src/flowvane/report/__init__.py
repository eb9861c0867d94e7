"""Results as pages: one description, shown in the terminal or as a self-contained HTML file."""
