# docker build --tag gammascope .
# docker run --publish 127.0.0.1:7860:7860 --volume gammascope:/data gammascope
# PyTorch's wheels carry CUDA, so adding `--gpus all` is enough to use a GPU.
FROM python:3.12-slim

ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1

WORKDIR /src
COPY requirements.txt .
RUN pip install --requirement requirements.txt
COPY . .
RUN pip install --no-deps . && useradd --uid 1000 --create-home --home-dir /data gammascope

# Models, caches and runs all go under the home folder.
USER 1000
WORKDIR /data
VOLUME /data

EXPOSE 7860
HEALTHCHECK --start-period=2m --timeout=10s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:7860/')"]
ENTRYPOINT ["gammascope"]
CMD ["serve", "--host", "0.0.0.0", "--port", "7860"]
