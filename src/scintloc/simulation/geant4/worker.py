"""The main program of a Geant4 worker process. It reads a setup, and then replies to each request."""

import os
import pickle
import sys
import traceback


def serve_requests() -> None:
    # Geant4 prints to standard output, so replies are written to a duplicate of it.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # Geant4's and Python's destructors disagree about ownership, so every exit path skips them.
    try:
        from scintloc.simulation.geant4.session import Session

        session = Session(pickle.load(sys.stdin.buffer))
        while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
            pickle.dump(session.handle_request(pickle.load(sys.stdin.buffer)), replies)
            replies.flush()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    serve_requests()
