# CONTRIBUTING.md lists the variables and the secret that this needs.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  IMAGE: ${{ vars.REGISTRY }}/${{ vars.REGISTRY_PATH }}/corelane
  CHARTS: oci://${{ vars.REGISTRY }}/${{ vars.REGISTRY_PATH }}/charts

jobs:
  check:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.version.outputs.version }}
    steps:
      - uses: actions/checkout@v5
      - name: The registry is named
        env:
          REGISTRY: ${{ vars.REGISTRY }}
          REGISTRY_PATH: ${{ vars.REGISTRY_PATH }}
        run: |
          : "${REGISTRY:?set this repository variable}" "${REGISTRY_PATH:?set this repository variable}"
      - name: The tag is the version of the programs, the chart and the changelog
        id: version
        run: |
          version=${GITHUB_REF_NAME#v}
          set -x
          grep --fixed-strings --line-regexp "version = \"$version\"" Cargo.toml
          grep --fixed-strings --line-regexp "version: $version" charts/corelane/Chart.yaml
          grep --fixed-strings --line-regexp "appVersion: $version" charts/corelane/Chart.yaml
          grep --fixed-strings --line-regexp "## $version" CHANGELOG.md
          echo "version=$version" >> "$GITHUB_OUTPUT"

  build:
    needs: check
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      VERSION: ${{ needs.check.outputs.version }}
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
      - name: Build the image, and try it
        run: |
          docker build --tag "$IMAGE:$VERSION-$ARCH" .
          docker run --rm "$IMAGE:$VERSION-$ARCH" corelane simulate --cores 2 --intensity 30
      - name: Pack the command
        run: |
          mkdir pack
          docker cp "$(docker create "$IMAGE:$VERSION-$ARCH"):/usr/local/bin/corelane" pack
          ln --symbolic corelane pack/kubectl-corelane
          cp LICENSE pack
          tar --create --gzip --owner=0 --group=0 --file "corelane-$VERSION-linux-$ARCH.tar.gz" \
            --directory pack corelane kubectl-corelane LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: corelane-${{ matrix.arch }}
          path: corelane-*.tar.gz
          if-no-files-found: error
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_USER || github.actor }}
          password: ${{ secrets.REGISTRY_PASSWORD || github.token }}
      - run: docker push "$IMAGE:$VERSION-$ARCH"

  publish:
    needs: [check, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ needs.check.outputs.version }}
    steps:
      - uses: actions/checkout@v5
      - uses: azure/setup-helm@v4
      - uses: actions/download-artifact@v5
        with:
          path: dist
          pattern: corelane-*
          merge-multiple: true
      # Helm reads Docker's credentials too.
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_USER || github.actor }}
          password: ${{ secrets.REGISTRY_PASSWORD || github.token }}
      - name: Join the images under one tag
        run: docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION"-{amd64,arm64}
      - name: Publish the chart, with that image as its default
        run: |
          sed --in-place "s|^  repository: corelane$|  repository: $IMAGE|" charts/corelane/values.yaml
          helm template charts/corelane | grep --fixed-strings "$IMAGE:$VERSION"
          helm package charts/corelane --destination dist
          helm push "dist/corelane-$VERSION.tgz" "$CHARTS"
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && sha256sum corelane-* > SHA256SUMS)
          awk -v wanted="$VERSION" '/^## / { inside = ($2 == wanted); next } inside' CHANGELOG.md > notes.md
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --title "Corelane $VERSION" --notes-file notes.md
