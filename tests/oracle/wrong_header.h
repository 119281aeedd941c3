// cuda.h with two mistakes, which shows that the comparison with C can fail: two members of the
// same type trade places, and so do two values of an enum.

#define hitProp first_member
#define missProp second_member
#define CU_SYNC_POLICY_SPIN FIRST_VALUE
#define CU_SYNC_POLICY_YIELD SECOND_VALUE

#include <cuda.h>

#undef hitProp
#undef missProp
#undef CU_SYNC_POLICY_SPIN
#undef CU_SYNC_POLICY_YIELD

#define hitProp second_member
#define missProp first_member
#define CU_SYNC_POLICY_SPIN SECOND_VALUE
#define CU_SYNC_POLICY_YIELD FIRST_VALUE
