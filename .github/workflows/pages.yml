# Publish a run's index.html on GitHub Pages. The caller decides whether and when.
name: pages

on:
  workflow_call:
    inputs:
      artifact:
        description: The artifact of this run that holds the merged report
        type: string
        default: hookmatrix-report

permissions: {}

jobs:
  publish:
    name: publish
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      pages: write # to deploy
      id-token: write # to prove that this run made the deployment
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    concurrency:
      group: hookmatrix-pages
    steps:
      - name: Download the report
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ inputs.artifact }}
          path: report
      - name: Keep the page and the results, and leave the logs out
        run: mkdir site && cp report/index.html report/results.json site/
      - name: Upload the site
        uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          path: site
      - name: Deploy
        id: deploy
        uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
