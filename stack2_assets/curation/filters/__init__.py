"""Quality rules: signals measured on the text, and verdicts over them."""
