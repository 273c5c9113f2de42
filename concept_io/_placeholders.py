"""What stands for personal data in redacted text. Splits depend on these spellings."""

PLACEHOLDERS = EMAIL, HANDLE, ID, NAME, PHONE = (
    "__email__",
    "__handle__",
    "__id__",
    "__name__",
    "__phone__",
)
