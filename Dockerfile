# Any base with Python 3.11 or later, and its venv module, will do.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
RUN if command -v apt-get; then apt-get update && apt-get install --yes --no-install-recommends binutils; fi
WORKDIR /src
ENV PATH=/opt/usher/bin:$PATH

# The libraries come first, so that a change to Usher reuses their layer.
COPY pyproject.toml constraints.txt LICENSE ./
RUN python3 -m venv /opt/usher \
    && mkdir app && touch README.md app/__init__.py \
    && pip install --no-cache-dir --no-compile --constraint constraints.txt .

# What no cluster runs: the sandbox's installer, the generated Kubernetes client (Usher uses the library only
# for credentials), unused CEL extensions, NumPy's tests, sources and symbols.
RUN pip uninstall --yes py-rattler setuptools \
    && cd /opt/usher/lib/python3*/site-packages \
    && find kubernetes/client/api kubernetes/client/models kubernetes/aio/client/api kubernetes/aio/client/models \
        -name '*.py' ! -name __init__.py -delete \
    && find cel_expr_python/ext -name '*.so' \
        ! -name 'ext_bindings.*' ! -name 'ext_optional.*' ! -name 'ext_strings.*' -delete \
    && find numpy -name tests -prune -exec rm -r {} + \
    && find . \( -name '*.pyi' -o -name '*.pyx' -o -name '*.c' -o -name '*.h' -o -name '*.a' \) -delete \
    && if command -v strip; then find . -name '*.so' ! -path './numpy*' ! -path '*.libs/*' -exec strip {} +; fi

# The imports write bytecode for just what a server loads, and fail if something that it needs is gone.
COPY README.md ./
COPY app app
RUN pip install --no-cache-dir --no-deps --force-reinstall . \
    && pip uninstall --yes pip \
    && cd / \
    && PYTHONDONTWRITEBYTECODE= python -c "import app.cli.main, app.kube.kubeconfig, app.service.server, uvloop; \
        import anyio._backends._asyncio, uvicorn.protocols.http.httptools_impl; \
        from app.core.nodes.devices.cel_library import environment; environment()"

FROM ${BASE}
COPY --from=build /opt/usher /opt/usher
ENV PATH=/opt/usher/bin:/usr/local/bin:/usr/bin:/bin PYTHONUNBUFFERED=1
USER 65532:65532
EXPOSE 9080
ENTRYPOINT ["usher"]
CMD ["serve"]
