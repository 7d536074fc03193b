"""One module for each check: its name, codes, wording and function. `registry` lists them."""
