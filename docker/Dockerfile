# One cell's image, for every framework and device. `hookmatrix run --dry-run` prints the command that builds it.
#
# Mirror addresses can hold logins, and the classic builder has no secret mounts. So they travel in
# FTP_PROXY, which `enter` reads: every builder passes that argument to RUN and leaves it out of the image's history.

ARG BASE_IMAGE
FROM ${BASE_IMAGE} AS system
USER root
ARG PYTHON_VERSION
ARG SYSTEM_PACKAGES
ARG PYTHON_HEADERS
ARG SOURCE_SCRIPTS
ENV CELL_SOURCE=${SOURCE_SCRIPTS} CELL_BIN=/opt/hookmatrix/venv/bin
COPY system/ /opt/hookmatrix/
RUN bash /opt/hookmatrix/enter --build bash /opt/hookmatrix/install-system

# A stage of its own, so that local wheels and addresses with logins stay out of the image's layers. Copying between
# stages is slow, so this one installs only those, and lists the rest for the next.
FROM system AS packages
ARG BUILD_ID
LABEL hookmatrix.build=${BUILD_ID}
COPY packages/ /tmp/packages/
RUN bash /opt/hookmatrix/enter --build bash /tmp/packages/install-packages

FROM system
COPY --from=packages /opt/hookmatrix/venv /opt/hookmatrix/venv
RUN bash /opt/hookmatrix/enter --build bash /opt/hookmatrix/install-from-indexes
ENV PATH=/opt/hookmatrix/venv/bin:${PATH}
USER hookmatrix
WORKDIR /home/hookmatrix
ENTRYPOINT ["bash", "/opt/hookmatrix/enter"]
CMD ["bash"]
