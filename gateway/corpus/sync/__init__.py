"""Keeps a collection in step with folders.

`run.FolderSync` is the side that has the files, `service.Sync` the gateway's, and `messages` what
passes between them. The gateway learns which file holds which document only as digests.
"""
