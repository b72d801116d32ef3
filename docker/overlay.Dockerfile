# What --install puts on top of a cell's image. See Dockerfile for how mirrors reach the build.

ARG BASE_IMAGE
FROM ${BASE_IMAGE} AS packages
ARG BUILD_ID
LABEL hookmatrix.build=${BUILD_ID}
USER root
ARG SOURCE_SCRIPTS
ENV CELL_SOURCE=${SOURCE_SCRIPTS}
COPY packages/ /tmp/packages/
RUN cd /tmp/packages && bash enter --build python3 overlay.py /opt/hookmatrix/overlay specs.json

FROM ${BASE_IMAGE}
COPY --from=packages /opt/hookmatrix/overlay /opt/hookmatrix/overlay
ENV CELL_BIN=/opt/hookmatrix/overlay/bin
