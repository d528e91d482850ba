"""What people decide: releases of the rules, and decisions on extracts and held rows."""
