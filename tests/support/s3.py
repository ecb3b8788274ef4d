"""An S3 server on loopback: SeaweedFS."""

import json
import subprocess
from contextlib import contextmanager

from tests.support.project import wait_for
from tests.support.servers import SERVERS, free_port, program

KEY, SECRET, BUCKET = "test-key", "test-secret", "beans"


class S3Server:
    """`settings` point a crawl at it. It has one bucket, `BUCKET`."""

    def __init__(self, port):
        import botocore.session
        from botocore.config import Config

        url = f"http://127.0.0.1:{port}"
        self.settings = {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION_NAME": "us-east-1",
        }
        config = Config(retries={"total_max_attempts": 1}, proxies={})
        self.client = botocore.session.get_session().create_client(
            "s3", "us-east-1", endpoint_url=url, aws_access_key_id=KEY, aws_secret_access_key=SECRET, config=config
        )

    def read(self, key):
        return self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()

    def make_bucket(self):
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            return self.client.create_bucket(Bucket=BUCKET)
        except (BotoCoreError, ClientError):
            return None


@contextmanager
def s3_server(folder):
    weed = program("weed", "micromamba install -c conda-forge seaweedfs", [SERVERS / "bin"])
    folder.mkdir(exist_ok=True)
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    options = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-master.telemetry=false", "-dir=."]
    options += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=8", "-volume.max=20"]
    options += [f"-{name}={port}" for name, port in ports.items()]
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen([weed, "server", *options], cwd=folder, stdout=log, stderr=log)
    try:
        server = S3Server(ports["s3.port"])
        wait_for(server.make_bucket, 45)
        yield server
    finally:
        process.kill()
        process.wait()
