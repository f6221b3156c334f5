// Corrections to the browser side of Nengo GUI. Every slider includes this file; the first one applies it.
if (!Nengo.has_nengo_rl_components) {
    Nengo.has_nengo_rl_components = true;
    const control = Nengo.SliderControl.prototype;
    const slider = Nengo.Slider.prototype;
    const axes = Nengo.TimeAxes.prototype;

    // A typed value may exceed the maximum. The scale limits only the handle's position, and dragging.
    control.display_value = function (value) {
        if (Number.isFinite(value)) {
            this.value = Math.max(value, this.min);
        }
        this.scale.clamp(true);
        this.update_handle_pos(this.value);
        this.update_value_text(this.value);
    };

    control.format_value = function (value) {
        const magnitude = Math.abs(value);
        if (magnitude >= 100) {
            return value.toFixed(0);
        }
        return magnitude > 0 && magnitude < 0.01 ? value.toPrecision(1) : value.toFixed(2);
    };

    // Reset keeps the values of the sliders, as the server does.
    slider.on_sim_reset = function () {};

    // A text message holds the start values of an edited script.
    const receive_samples = slider.on_message;
    slider.on_message = function (event) {
        if (typeof event.data !== "string") {
            return receive_samples.call(this, event);
        }
        this.data_store = null;
        this.start_value = this.reset_value = JSON.parse(event.data);
        for (const [index, handle] of this.sliders.entries()) {
            handle.fixed = false;
            handle.display_value(this.start_value[index]);
        }
    };

    // The label of the end time extends to the left, so that the edge of the plot does not clip it.
    const set_time_range = axes.set_time_range;
    axes.set_time_range = function (start, end) {
        set_time_range.call(this, start, end);
        this.axis_time_end.setAttribute("dx", "2.5em");
        this.axis_time_end.setAttribute("text-anchor", "end");
    };
}
