# From the repository's root: docker build --file deploy/Dockerfile --tag ruleweir:0.2.0 .
FROM python:3.11-slim AS build
ARG EXTRAS=postgres
WORKDIR /source
COPY . .
RUN python -m venv --without-pip /opt/ruleweir \
    && python -m pip --python /opt/ruleweir/bin/python install --no-cache-dir \
        --constraint constraints.txt ".[${EXTRAS}]"

FROM python:3.11-slim
# tini reaps the orphans that a CommandAction may leave. Kerberos needs the GSSAPI library.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgssapi-krb5-2 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/ruleweir ruleweir \
    && install -d -o ruleweir -g ruleweir -m 700 /var/lib/ruleweir \
    && install -d /etc/ruleweir/rules
COPY --from=build /opt/ruleweir /opt/ruleweir
# The state is below the volume's root, which Kubernetes opens to the pod's group.
ENV PATH=/opt/ruleweir/bin:$PATH \
    RULEWEIR_RULES=/etc/ruleweir/rules \
    RULEWEIR_STATE=/var/lib/ruleweir/state \
    RULEWEIR_LISTEN=0.0.0.0:8642 \
    RULEWEIR_LOG_FORMAT=json
USER 10001:10001
WORKDIR /var/lib/ruleweir
VOLUME /var/lib/ruleweir
EXPOSE 8642
HEALTHCHECK --start-period=60s --timeout=10s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('localhost', 8642); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["tini", "--", "ruleweir"]
CMD ["run"]
