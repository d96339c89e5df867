# One image for the head, the workers and the driver. From the root of the checkout:
#   docker build --file cluster/Dockerfile --tag rayimb:0.1.0 .
# Torch's Linux wheel includes the CUDA libraries, and the container runtime adds the host's driver,
# which must be version 580 or later.
FROM python:3.14-slim

# KubeRay's probes call wget. Ray's launcher needs rsync and ssh on the head. LightGBM needs libgomp.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md /opt/rayimb/
COPY src /opt/rayimb/src
# boto3 is for the launcher's autoscaler on AWS. The launcher's files belong to the host's SSH user, whose
# uid is 1000 too. Docker would create .ray for root when it mounts the token there.
RUN pip install --no-cache-dir --constraint /opt/rayimb/constraints.txt /opt/rayimb boto3 \
    && useradd --create-home --uid 1000 ray \
    && install --directory --owner ray --group ray /home/ray/.ray

# Ray's launcher mounts the token under the image's HOME, or else under /root.
# GKE mounts the driver at /usr/local/nvidia and sets no search path.
ENV HOME=/home/ray \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    PATH=$PATH:/usr/local/nvidia/bin \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    RAY_USAGE_STATS_ENABLED=0
USER 1000
WORKDIR /home/ray
CMD ["rayimb", "--help"]
