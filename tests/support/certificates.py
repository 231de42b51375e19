"""A throwaway authority, and the certificate that it has signed for 127.0.0.1."""

import ssl
import subprocess

from tests.support import needs


class Certificates:
    def __init__(self, folder):
        folder.mkdir()
        self.authority, self.certificate, self.key = folder / "ca.pem", folder / "leaf.pem", folder / "leaf.key"
        make = [needs.program("openssl"), "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "group:P-256"]
        leaf = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
        leaf += ["-addext", "basicConstraints=CA:FALSE"]
        for name, more in ("ca", ["-addext", "keyUsage=critical,keyCertSign"]), ("leaf", leaf):
            files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
            subprocess.run([*make, *files, *more], cwd=folder, check=True, capture_output=True)

    def serving(self):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.authority)
        context.load_cert_chain(self.certificate, self.key)
        return context
