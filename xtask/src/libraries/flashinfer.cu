// Instantiates the kernel templates in FlashInfer's headers that use PDL, with the arguments of a typical model.

#include <flashinfer/activation.cuh>
#include <flashinfer/attention/cascade.cuh>
#include <flashinfer/attention/decode.cuh>
#include <flashinfer/attention/default_decode_params.cuh>
#include <flashinfer/attention/default_prefill_params.cuh>
#include <flashinfer/attention/prefill.cuh>
#include <flashinfer/attention/variants.cuh>
#include <flashinfer/fused_moe/hash_topk.cuh>
#include <flashinfer/gemm/dsv3_router_gemm.cuh>
#include <flashinfer/norm.cuh>
#include <flashinfer/pos_enc.cuh>
#include <flashinfer/sampling.cuh>
#include <flashinfer/trtllm/fmha/lse.cuh>

using namespace flashinfer;
using Fp8 = __nv_fp8_e4m3;
using Attention = DefaultAttention<false, false, false, false>;
constexpr auto NO_POSITIONS = PosEncodingMode::kNone;

__device__ __forceinline__ float silu(const float &x) { return x / (1 + __expf(-x)); }

template <typename... Kernels> void instantiate(Kernels...) {}

template <typename T, unsigned WIDTH> void elementwise() {
    instantiate(norm::RMSNormKernel<WIDTH, T>, norm::RMSNormQuantKernel<WIDTH, T, Fp8>,
                norm::QKRMSNormKernel<WIDTH, T>, norm::FusedAddRMSNormKernel<WIDTH, T>,
                norm::FusedAddRMSNormQuantKernel<WIDTH, T, Fp8>,
                activation::act_and_mul_kernel<T, silu, WIDTH>,
                activation::act_and_mul_split_kernel<T, silu, WIDTH, 2>);
}

template <typename T> void attention() {
    instantiate(
        RopeQuantizeKernel<false, false, 16, 1, T, int, Fp8>,
        RopeQuantizeAppendPagedKVCacheKernel<false, false, 16, 1, T, int, int, Fp8, paged_kv_t<Fp8, int>>,
        PersistentVariableLengthMergeStatesKernel<8, 16, 8, 4, T, T, int>,
        PersistentVariableLengthAttentionSumKernel<8, 16, 8, 4, T, T, int>,
        BatchDecodeWithPagedKVCacheKernel<NO_POSITIONS, 2, 1, 8, 16, 4, 2, Attention, BatchDecodeParams<T, T, T, int>>,
        BatchDecodeWithPagedKVCacheKernelMLA<2, 16, 2, 32, 8, 1, 2, Attention, BatchDecodeParamsMLA<T, T, T, int>>);
}

void all() {
    elementwise<half, 8>();
    elementwise<nv_bfloat16, 1>();
    attention<half>();
    instantiate(
        norm::FusedAddRMSNormFP8BlockQuantKernel<8, nv_bfloat16, Fp8>,
        sampling::OnlineSoftmaxFusedKernel<1024, 4, float, true>,
        sampling::OnlineSoftmaxMapKernel<1024, 4, float>, sampling::OnlineSoftmaxReduceKernel<1024, 4, float>,
        trtllm_dsv3_router_gemm::router_gemm_kernel<nv_bfloat16, float, 128, 8, 4, 256, 7168>,
        fused_moe::moe_hash_topk_fused<true>,
        BatchPrefillWithPagedKVCacheDispatched<true, 64, 128, 128, NO_POSITIONS, false, MaskMode::kCausal, false,
                                               Attention, BatchPrefillPagedParams<half, half, half, int>>);
}
