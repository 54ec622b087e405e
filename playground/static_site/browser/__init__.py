"""What runs in the browser, under Pyodide. assets/js/site/worker.js starts it."""

#: The folder in site-packages with the bundle, the tokenizer's files and the list of absent libraries.
DATA = "site_data"
RUN_IT_YOURSELF = "To get that, install Logit Playground on your own machine, and run `logit-playground`."
