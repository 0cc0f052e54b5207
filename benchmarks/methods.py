"""All nine methods on `furuta/bayrn`, each with its defaults, as one `sim2real compare`."""

import argparse
import subprocess
import tempfile
import time

from machine import COMMAND, describe

METHODS = "bayrn,npdr,bayessim,simopt,point-estimate,sprl,doraemon,uniform,nominal"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", help="keep the comparison in this folder")
    kept = parser.parse_args().out
    print(describe(), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        arguments = ["furuta/bayrn", "--methods", METHODS, "--seeds", "5", "--out", kept or folder]
        subprocess.run([*COMMAND, "compare", *arguments], check=True)
        print(f"{(time.perf_counter() - start) / 60:.1f} minutes")
