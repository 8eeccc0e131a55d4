"""The script that is sent to a device. Like board/, it needs only numpy, and Python 3.8 or newer."""
