# An ordered outcome. Voters place themselves from 1 (extremely liberal) to 7 (extremely
# conservative), and the cutpoints are kept in order.

cutpoints ~ Normal(0, 5)
b, c ~ Normal(0, 1)
placement ~ OrderedLogistic(b*standardize(age) + c*standardize(education), cutpoints)
