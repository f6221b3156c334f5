"""The settings of encoders and of learning from pixels."""

from typing import Literal, Self

from pydantic import model_validator

from nengo_rl.config.run import PIXEL_COMBINATIONS, RunConfig, declare_setting


class EncodingConfig(RunConfig):
    """Settings of the models that have an encoder, and can learn from pixels."""

    can_learn_from_pixels = True

    encoder: str = declare_setting("grid", "grid, ssp, raw or one-hot.")
    image_encoder: Literal["regressor", "ssp-layer", "cnn"] = declare_setting(
        "regressor", "For pixels: regressor, ssp-layer or cnn."
    )
    regressor_variant: Literal["moments", "thesis"] = declare_setting(
        "moments", "Architecture of the regressor: moments or thesis."
    )
    regressor_path: str | None = declare_setting(None, "Run directory or checkpoint whose trained regressor is reused.")
    regressor_samples: int = declare_setting(25_000, "Images that train the regressor.", ge=2, le=400_000)
    regressor_validation_samples: int = declare_setting(
        5000, "Images, from other episodes, that validate it.", ge=2, le=100_000
    )
    regressor_epochs: int = declare_setting(3, "Passes over the training images, for the variant thesis.", ge=1)
    spiking_regressor: bool = declare_setting(False, "Convert the regressor to spiking neurons.")
    regressor_max_rate: float = declare_setting(
        10_000.0, "Rate of the spiking regressor's most active neurons, in Hz.", gt=0
    )

    @model_validator(mode="after")
    def check_image_encoder(self) -> Self:
        if self.observation != "pixels":
            if self.image_encoder != "regressor" or self.spiking_regressor or self.regressor_path:
                raise ValueError("image_encoder, spiking_regressor and regressor_path need observation='pixels'")
            return self
        if self.model == "actor-critic":
            is_supported = self.image_encoder == "regressor" and not (
                self.spiking_regressor and self.time_step != self.step_duration
            )
        else:
            is_supported = not self.spiking_regressor and (self.image_encoder, self.encoder) != ("ssp-layer", "raw")
        if not is_supported or self.compile_environment:
            given = self.select("model", "image_encoder", "encoder", "spiking_regressor")
            raise ValueError(f"this combination cannot learn from pixels: {given}; {PIXEL_COMBINATIONS}")
        return self
