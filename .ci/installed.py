"""A new user's first commands. `.ci/wheel` runs them in an empty directory, against an installed rayimb."""

import re
import subprocess
import sys
from http.cookiejar import CookieJar
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import rayimb

EXECUTABLE = Path(sys.executable).with_name("rayimb")
assert "site-packages" in rayimb.__file__
assert find_spec("sdv") is None
assert not {"torch", "ray", "pandas", "sklearn"} & sys.modules.keys()


def run_command(*arguments):
    subprocess.run([EXECUTABLE, *arguments], check=True, timeout=1200)


def check_dashboard_assets():
    with subprocess.Popen(
        [EXECUTABLE, "dashboard", "runs/wine"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            client = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
            response = client.open(re.search(r"http://\S+", server.stdout.readline())[0])
            assets = re.findall(r'(?:src|href)="([^"]+\.(?:js|css))', response.read().decode())
            assert assets
            assert all(client.open(urljoin(response.url, asset)).read() for asset in assets)
        finally:
            server.terminate()


def main():
    import pandas as pd
    from sklearn.datasets import load_wine

    run_command("demo", "--out", "runs/demo")
    assert rayimb.load_run("runs/demo").summary["outcome"] in ("better", "no_gain")
    run_command("predict", "runs/demo/demo.model", "demo:digits", "--out", "scored.csv")
    assert pd.read_csv("scored.csv").eval("predicted == digit").mean() > 0.95
    load_wine(as_frame=True).frame.to_csv("wine.csv", index=False)
    run_command(
        "tune", "wine.csv", "--target", "target", "--trials", "2", "--folds", "2", "--out", "runs/wine"
    )
    run_command("balance", "wine.csv", "--from-run", "runs/wine", "--out", "balanced.csv")
    assert len(pd.read_csv("balanced.csv")) > len(pd.read_csv("wine.csv"))
    Path("runs/wine/report.html").unlink()
    run_command("report", "runs/wine")
    assert "tuned" in Path("runs/wine/report.html").read_text()
    check_dashboard_assets()
    print(f"The installed rayimb works, with pandas {pd.__version__}.")


main()
