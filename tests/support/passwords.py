"""The client's side of md5 and SCRAM-SHA-256, and the secrets that servers store for them."""

import base64
import functools
import hashlib
import hmac
import secrets


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


@functools.cache
def _keys(password: str, salt: bytes, iterations: int) -> tuple[bytes, bytes, bytes]:
    """ClientKey, StoredKey and ServerKey. The password is taken as it is, without SASLprep."""
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, iterations)
    client_key = hmac.digest(salted, b"Client Key", "sha256")
    server_key = hmac.digest(salted, b"Server Key", "sha256")
    return client_key, hashlib.sha256(client_key).digest(), server_key


def md5_secret(user: str, password: str) -> str:
    return "md5" + hashlib.md5((password + user).encode()).hexdigest()


def md5_response(user: str, password: str, salt: bytes) -> str:
    return "md5" + hashlib.md5(md5_secret(user, password)[3:].encode() + salt).hexdigest()


def scram_secret(password: str, salt: bytes, iterations: int = 4096) -> str:
    _, stored_key, server_key = _keys(password, salt, iterations)
    return f"SCRAM-SHA-256${iterations}:{_base64(salt)}${_base64(stored_key)}:{_base64(server_key)}"


def scram_attributes(text: bytes) -> dict[str, str]:
    return {part[0]: part[2:] for part in text.decode().split(",")}


class Scram:
    """One exchange: send first(), answer the challenge with final(), then expect `signature`."""

    def __init__(self, password: str) -> None:
        self._password = password
        self._bare = f"n=,r={secrets.token_hex(12)}"
        self.signature = b""

    def first(self) -> bytes:
        return f"n,,{self._bare}".encode()

    def final(self, challenge: bytes) -> bytes:
        given = scram_attributes(challenge)
        client_key, stored_key, server_key = _keys(
            self._password, base64.b64decode(given["s"]), int(given["i"])
        )
        unproven = f"c=biws,r={given['r']}"
        signed = f"{self._bare},{challenge.decode()},{unproven}".encode()
        proof = bytes(a ^ b for a, b in zip(client_key, hmac.digest(stored_key, signed, "sha256")))
        self.signature = f"v={_base64(hmac.digest(server_key, signed, 'sha256'))}".encode()
        return f"{unproven},p={_base64(proof)}".encode()
