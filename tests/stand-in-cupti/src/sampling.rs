//! CUPTI's calls that sample a device.

use crate::host::{metrics, passes};
use crate::library::{Block, Outcome, Refusal, Stage, State, require};
use crate::{SAMPLE_SECONDS, SAMPLES_IN_A_BURST};

const SAMPLER: usize = 0x5a;
const READY: usize = 0x600d;
const HEAD: usize = size_of::<Image>();

/// The head of a counter data image. A byte follows for each sample that it has room for.
#[repr(C)]
struct Image {
    mark: usize,
    first: usize,
    count: usize,
}

fn image<'a>(block: Block, address: usize) -> Result<&'a mut Image, Refusal> {
    let image = unsafe { &mut *block.get::<*mut Image>(address) };
    require(image.mark == READY, "the image is initialised").map(|()| image)
}

fn at_least(stage: Stage, state: &State, block: Block) -> Outcome {
    require(block.word(16) == SAMPLER, "the sampler is the one from Enable")?;
    require(state.stage >= stage, "calls come in order")
}

fn configured(state: &State, names: &[String]) -> Outcome {
    require(names.join("\n").as_bytes() == state.config.1, "the metrics are those of the config")
}

#[unsafe(no_mangle)]
extern "C" fn cuptiPmSamplingEnable(block: Block) -> u32 {
    block.call("cuptiPmSamplingEnable", 32, |state, _| {
        state.device = block.word(16);
        block.set(24, SAMPLER);
        state.step(Stage::Profiler, Stage::Enabled)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiPmSamplingSetConfig(block: Block) -> u32 {
    block.call("cuptiPmSamplingSetConfig", 64, |state, scenario| {
        at_least(Stage::Enabled, state, block)?;
        state.config = (block.word(32), block.array(32, 24).to_vec());
        require(passes(&state.config.1) == 1, "the config has one pass")?;
        require(block.word(40) > 0 && block.word(48) > 0, "there is a buffer and a period")?;
        let (chip, [trigger, append]) =
            (&*scenario.gpus[state.device].chip, block.get::<[u32; 2]>(56));
        require(trigger == 0 || chip == "GH100", "older chips have only the SYSCLK trigger")?;
        require(append == 0 || chip != "TU104", "Turing cannot keep the latest")?;
        state.step(Stage::Enabled, Stage::Configured)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiPmSamplingGetCounterDataSize(block: Block) -> u32 {
    block.call("cuptiPmSamplingGetCounterDataSize", 56, |state, _| {
        at_least(Stage::Configured, state, block)?;
        block.set(48, HEAD + block.get::<u32>(40) as usize);
        configured(state, &block.names(24, 32))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiPmSamplingCounterDataImageInitialize(block: Block) -> u32 {
    block.call("cuptiPmSamplingCounterDataImageInitialize", 40, |state, _| {
        require(block.word(24) > HEAD, "the image has the size that was given")?;
        unsafe { block.get::<*mut Image>(32).write(Image { mark: READY, first: 0, count: 0 }) };
        at_least(Stage::Configured, state, block)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiPmSamplingStart(block: Block) -> u32 {
    block.call("cuptiPmSamplingStart", 24, |state, _| {
        at_least(Stage::Configured, state, block)?;
        state.step(Stage::Configured, Stage::Started)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiPmSamplingDecodeData(block: Block) -> u32 {
    block.call("cuptiPmSamplingDecodeData", 45, |state, scenario| {
        at_least(Stage::Started, state, block)?;
        let (address, config) = &state.config;
        let kept = unsafe { std::slice::from_raw_parts(*address as *const u8, config.len()) };
        require(kept == config, "the config stays alive")?;
        let image = image(block, 24)?;
        require(image.count == 0, "the image is initialised again after it is read")?;
        let waiting = if state.waiting == 0 { SAMPLES_IN_A_BURST } else { state.waiting };
        (image.first, image.count) = (state.taken, waiting.min(block.word(32) - HEAD));
        (state.taken, state.waiting) = (state.taken + image.count, waiting - image.count);
        // The reason for stopping is "full" or else "other", and gputop must take "other" for the
        // end too.
        block.set(40, u32::from(state.waiting > 0));
        block.set(44, u8::from(scenario.overflow));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiPmSamplingGetCounterDataInfo(block: Block) -> u32 {
    block.call("cuptiPmSamplingGetCounterDataInfo", 56, |_, _| {
        let (room, completed) = (block.word(24) - HEAD, image(block, 16)?.count);
        block.set(32, [room, room.min(completed + 1), completed]);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiPmSamplingCounterDataGetSampleInfo(block: Block) -> u32 {
    block.call("cuptiPmSamplingCounterDataGetSampleInfo", 64, |state, _| {
        let (image, index) = (image(block, 24)?, block.word(40));
        require(index < image.count, "only completed samples are read")?;
        let (number, length) = (image.first + index, (SAMPLE_SECONDS * 1e9) as usize);
        block.set(48, [number * length, (number + 1) * length]);
        at_least(Stage::Started, state, block)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiProfilerHostEvaluateToGpuValues(block: Block) -> u32 {
    block.call("cuptiProfilerHostEvaluateToGpuValues", 72, |state, scenario| {
        let (image, index, names) = (image(block, 24)?, block.word(40), block.names(48, 56));
        require(index < image.count, "only completed samples are read")?;
        require(*metrics(state, block.word(16))? == names, "the metrics are the host object's")?;
        // The first sample is nonsense.
        let value = if image.first + index == 0 { 1e18 } else { scenario.gpus[state.device].level };
        block.array(64, 56).fill(value);
        configured(state, &names)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiPmSamplingStop(block: Block) -> u32 {
    block.call("cuptiPmSamplingStop", 24, |state, _| {
        at_least(Stage::Started, state, block)?;
        state.step(Stage::Started, Stage::Configured)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiPmSamplingDisable(block: Block) -> u32 {
    block.call("cuptiPmSamplingDisable", 24, |state, _| {
        at_least(Stage::Enabled, state, block)?;
        require(state.stage != Stage::Started, "sampling is stopped first")?;
        state.stage = Stage::Profiler;
        Ok(())
    })
}
