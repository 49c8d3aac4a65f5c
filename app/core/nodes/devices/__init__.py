"""The stock filter DynamicResources.

Devices are counted and then matched. A node's capacity has its devices of each class, and a pod's request
those that it surely takes for itself, so all that plans with resources plans with devices. That count is a
lower bound. Where it passes, the node's free devices are matched against every claim that awaits some.

`catalog` keeps the objects and `allocations` who has what. `needs` works out what one pod asks for. `offers`
says which devices suit, by `selectors` (CEL, with `cel_library`) and for all nodes at once by `columns`.
`matching` assigns devices, and `filters.DeviceFilters` is the way in.
"""
