"""The clinician's workspace: a local web app on an output folder."""
