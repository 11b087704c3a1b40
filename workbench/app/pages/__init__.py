"""The pages of the navigation menu, one module each, and the Rules page's Dictionaries tab."""
