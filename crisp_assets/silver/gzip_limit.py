"""The limit on a gzip file's unpacked size, for its digest and for its reader."""

from crisp_assets.errors import RefusedFile

# A file that unpacks to over GZIP_BYTES must do so at no more than GZIP_RATIO to one.
GZIP_BYTES, GZIP_RATIO = 64 << 20, 200


def check_unpacked_size(unpacked_bytes: int, packed_bytes: int) -> None:
    if unpacked_bytes > max(GZIP_BYTES, GZIP_RATIO * packed_bytes):
        raise RefusedFile(
            f"the gzip file unpacks to over {GZIP_BYTES >> 20} MiB and over {GZIP_RATIO} times its size, which is "
            "the limit. If it is sound, land it unpacked"
        )
