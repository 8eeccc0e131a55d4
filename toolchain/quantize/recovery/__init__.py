"""Wins back the accuracy that plain int8 loses, judged on calibration images held apart."""
