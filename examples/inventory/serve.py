"""Answers each line of JSON on standard input with an order: python serve.py RUN."""

import json
import sys

import msrl_core

agent = msrl_core.load(sys.argv[1])
for line in sys.stdin:
    try:
        request = json.loads(line)
        answer = {"order": agent.predict(request["observation"], mask=request["mask"])}
    except (ValueError, KeyError, TypeError) as error:  # msrl's InputError is a ValueError
        answer = {"error": repr(error)}
    print(json.dumps(answer), flush=True)
