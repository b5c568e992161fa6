"""Plans in the form that their target takes. Each value of `export --to` is a module here that is a `Target`."""
