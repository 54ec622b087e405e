# Publishes the static site on GitHub Pages. docs/hosting.md says how to switch it on.
name: Pages

on:
  workflow_dispatch:
    inputs:
      model:
        description: A catalogue name or a Hugging Face repo id
        default: SmolLM2-135M-Instruct
      lessons:
        description: A folder of your own lessons in this repository, if any
        default: ""

permissions:
  contents: read

concurrency:
  group: pages

jobs:
  write:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install .
      - run: logit-playground site "$RUNNER_TEMP/site" --model "$MODEL" ${LESSONS:+--lessons "$LESSONS"}
        env:
          MODEL: ${{ inputs.model }}
          LESSONS: ${{ inputs.lessons }}
      - uses: actions/upload-pages-artifact@v4
        with:
          path: ${{ runner.temp }}/site

  publish:
    needs: write
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.published.outputs.page_url }}
    steps:
      - id: published
        uses: actions/deploy-pages@v4
