"""The stock filters on storage: VolumeBinding, VolumeZone, VolumeRestrictions and NodeVolumeLimits.

`catalog` keeps the objects, `needs` works out what one pod's claims ask of a node, `claim_users` knows who
uses each claim and which free volume it counts on, and `filters.StorageFilters` is the way in.
"""
