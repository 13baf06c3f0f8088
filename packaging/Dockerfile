# A node for tables. From the root of a clone: docker build -f packaging/Dockerfile -t fedpact .
FROM python:3.11-slim-bookworm AS build
ARG EXTRAS=flwr,sql
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/fedpact && /opt/fedpact/bin/pip install --no-cache-dir -c constraints.txt ".[$EXTRAS]"

FROM python:3.11-slim-bookworm
# LightGBM needs libgomp. It trains the owner's own model, with which the joint one is compared.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --home-dir /var/lib/fedpact fedpact \
    && install -d -o fedpact -g fedpact -m 0700 /var/lib/fedpact
COPY --from=build /opt/fedpact /opt/fedpact
ENV PATH=/opt/fedpact/bin:$PATH FEDPACT_HOME=/var/lib/fedpact XDG_CACHE_HOME=/tmp/cache
USER 10001
# The privacy account is here. A container that starts without it has forgotten all that was spent.
VOLUME /var/lib/fedpact
ENTRYPOINT ["fedpact"]
CMD ["node"]
