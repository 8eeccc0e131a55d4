CHECK_CONTRACT = "The gate means little until that is right: check `color`, `resize`, `scale`, `mean` and `std`."
