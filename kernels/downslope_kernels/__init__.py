"""Every hot loop of downslope. Private: nothing here checks its arguments."""
