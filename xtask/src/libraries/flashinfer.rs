//! Compiles FlashInfer's kernels that use PDL, and says why those with findings have them.

use crate::kernels::nvcc;
use crate::shell;
use cuda_launch_codegen::{Project, Result};
use cuda_launch_fetch::{output_of, pip_install, sha256};
use std::path::{Path, PathBuf};
use std::process::Command;

pub const PACKAGE: (&str, &str) = ("flashinfer-python", "0.7.8");

/// The wheels with the other headers that FlashInfer includes.
const HEADERS: [&str; 3] =
    ["apache-tvm-ffi==0.1.16", "nvidia-curand==10.4.0.35", "nvidia-cublas==13.0.2.14"];
const OWN_INCLUDES: &str =
    "cccl/cub cccl/libcudacxx/include cccl/thrust include csrc cutlass/include";
const OPTIONS: &str = "-ptx -arch=sm_90a -O3 -std=c++17 -lineinfo -use_fast_math --expt-relaxed-constexpr -w \
    -DNDEBUG -DFLASHINFER_ENABLE_F16 -DFLASHINFER_ENABLE_BF16 -DFLASHINFER_ENABLE_FP8_E4M3";

const INSTANCES: &str = "xtask/src/libraries/flashinfer.cu";
/// Sources for sm_90 that instantiate their own kernels. The last is one of many generated variations.
const SOURCES: [&str; 4] = [
    "csrc/tinygemm2.cu",
    "csrc/gqa_decode_fp8_paged_sm90.cu",
    "csrc/mla_decode_fp8_paged_sm90.cu",
    "csrc/cake_tinygemm2_wgmma/cake_tinygemm2_wgmma_03b0122426f02d2dd57c_kernel.cu",
];

/// Each cause of findings, as the kernels' sources show it, and the options that let them pass.
pub const CAUSES: &[(&str, &[&str])] = &[
    (
        "producers that only trigger, and are launched without PDL",
        &["--allow=attn_kernel<*>=never-waits", "--allow=*::mla_kernel*=never-waits"],
    ),
    (
        "lengths and index tables are read early, which is a race if the kernel before writes them",
        &[
            "--constant=*::PersistentVariableLengthMergeStatesKernel<*>=6",
            "--constant=*::PersistentVariableLengthAttentionSumKernel<*>=4",
            "--constant=*::BatchDecodeWithPagedKVCacheKernel<*>=0+96,0+104,0+184,0+192,0+208,0+216",
            "--constant=*::BatchDecodeWithPagedKVCacheKernelMLA<*>=0+120,0+128,0+168,0+176,0+192,0+200",
            "--constant=*::BatchPrefillWithPagedKVCacheKernel<*>=0+88,0+96,0+120,0+248,0+256,0+264,0+280,0+288,0+296",
            "--constant=reduce_u4<*>=3",
            "--constant=*::combine_kernel<*>=4",
        ],
    ),
    (
        "weights are copied early",
        &["--constant=tinygemm_kernel<*>=7", "--constant=kernel_cake_tinygemm2_*=0"],
    ),
    (
        "a block that has no work returns before the wait",
        &[
            "--allow=*::Batch*WithPagedKVCacheKernel*=ends-without-wait",
            "--allow=*::ComputeLSEFromMDKernel=ends-without-wait",
            "--allow=*::moe_hash_topk_fused<*>=ends-without-wait",
            "--allow=*::OnlineSoftmaxMapKernel<*>=ends-without-wait",
        ],
    ),
    (
        "a loader warp waits, and an mbarrier orders the stores of the other warps behind it",
        &[
            "--allow=tinygemm_kernel<*>=access-before-wait:store,ends-without-wait",
            "--allow=kernel_cake_tinygemm2_*=access-before-wait:store,ends-without-wait",
        ],
    ),
];

/// Gives a fatbin with PTX and machine code for each source. Its PTX lies beside it too.
pub fn compile(project: &Project, wheel: &Path) -> Result<Vec<PathBuf>> {
    let (nvcc, root) = (nvcc(project)?, wheel.join("flashinfer/data"));
    let headers = project.cache.entry(&format!("flashinfer-headers-{}", PACKAGE.1), |folder| {
        eprintln!("fetching the headers that FlashInfer includes");
        pip_install(folder, &[&["--no-deps"], &HEADERS[..]].concat())
    })?;
    let own = OWN_INCLUDES.split(' ').map(|folder| root.join(folder));
    let others = ["tvm_ffi/include", "nvidia/cu13/include"].map(|folder| headers.join(folder));
    let includes = Vec::from_iter(own.chain(others).map(|it| format!("-I{}", it.display())));

    let sources = SOURCES.map(|source| root.join(source));
    let compile = |source: PathBuf| {
        let inputs = format!("{} {OPTIONS} {}", nvcc.display(), shell::text_of(&source)?);
        let name = format!("flashinfer-kernels-{}-{}", PACKAGE.1, &sha256(inputs.as_bytes())[..16]);
        let built = project.cache.entry(&name, |folder| {
            eprintln!("compiling {}", source.display());
            let [ptx, cubin, fatbin] =
                ["ptx", "cubin", "fatbin"].map(|it| folder.join("kernels").with_extension(it));
            output_of(
                Command::new(&nvcc)
                    .args(OPTIONS.split(' '))
                    .args(&includes)
                    .arg(&source)
                    .arg("-o")
                    .arg(&ptx),
            )?;
            let mut ptxas = Command::new(nvcc.with_file_name("ptxas"));
            output_of(ptxas.args(["-arch=sm_90a", "-lineinfo", "-o"]).arg(&cubin).arg(&ptx))?;
            let mut pack = Command::new(nvcc.with_file_name("fatbinary"));
            pack.current_dir(folder).arg("--create").arg(fatbin);
            output_of(pack.args([
                "--image3=kind=ptx,sm=90a,file=kernels.ptx",
                "--image3=kind=elf,sm=90a,file=kernels.cubin",
            ]))
            .map(drop)
        })?;
        Ok(built.join("kernels.fatbin"))
    };
    [project.root.join(INSTANCES)].into_iter().chain(sources).map(compile).collect()
}
