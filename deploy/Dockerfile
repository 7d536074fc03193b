# From the repository's root: docker build -f deploy/Dockerfile -t fuseone:1.1.0 .
FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml requirements.lock README.md ./
COPY fuseone fuseone
COPY policies policies
COPY templates templates
RUN python -m venv /opt/fuseone \
    && /opt/fuseone/bin/pip install --no-cache-dir --constraint requirements.lock .

# The image holds no Postgres server: give it FUSEONE_DATABASE_URL.
FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --home-dir /var/lib/fuseone --shell /usr/sbin/nologin fuseone \
    && install -d -o fuseone -g fuseone -m 0700 /var/lib/fuseone
COPY --from=build /opt/fuseone /opt/fuseone
ENV PATH=/opt/fuseone/bin:$PATH FUSEONE_DATA=/var/lib/fuseone
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
VOLUME /var/lib/fuseone
EXPOSE 8400
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8400/readyz')"]
ENTRYPOINT ["fuseone"]
CMD ["serve", "--host", "0.0.0.0"]
