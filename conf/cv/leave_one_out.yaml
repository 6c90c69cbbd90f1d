scheme: leave_one_out
by: group
