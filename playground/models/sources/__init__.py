"""Finding a model's files, downloading them, and caching what is made from them."""
