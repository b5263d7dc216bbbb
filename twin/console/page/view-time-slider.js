// The time slider and its playback. It selects the time of every view.

const PLAYBACK_FRAME_MS = 200;
const slider = { min: 0, max: 0, isLatestPeriod: true, playback: null, runId: null };

registerPanel({
  name: "time-slider", applies: (run) => !!run.period.until,
  html: `
    <button type="button" id="time-play">Play</button>
    <input type="range" id="time-range" aria-label="Selected minute" step="1">
    <output id="time-selected" aria-live="off"></output>
    <select id="time-speed" aria-label="Playback speed">
      <option value="1">5 min/s</option><option value="3">15 min/s</option><option value="12">1 h/s</option>
    </select>`,
  mount() {
    $("time-range").oninput = () => {
      setPlayback(null);
      selectMinute($("time-range").valueAsNumber);
    };
    $("time-play").onclick = () => (slider.playback ? setPlayback(null) : playPeriod());
  },
  // The slider's values are minutes since the epoch.
  render({ run, timeMs }) {
    if (run.id !== slider.runId) setPlayback(null);
    const toMinute = (time) => Math.floor(new Date(time) / MAP_MINUTE_MS), max = toMinute(run.period.until);
    const min = Math.min(max, toMinute(run.period.since) + 1), label = formatTime(toLocalIso(timeMs)).slice(0, 16);
    Object.assign(slider, { min, max, runId: run.id, isLatestPeriod: run.period.is_latest });
    // The route may be ahead of `timeMs` during a drag.
    Object.assign($("time-range"), { min, max, value: toMinute(shell.route.params.time ?? timeMs), ariaValueText: label });
    $("time-selected").textContent = label;
  },
});

// The end of the latest period selects no time, so that the page follows a live run again.
const selectMinute = (minute) => setTime(minute >= slider.max && slider.isLatestPeriod ? null : minute * MAP_MINUTE_MS);

function setPlayback(playback) {
  slider.playback = playback;
  $("time-play").textContent = playback ? "Pause" : "Play";
}

// Plays to the end of the period, from its start if the end is selected.
async function playPeriod() {
  const playback = Symbol(), range = $("time-range");
  let minute = range.valueAsNumber < slider.max ? range.valueAsNumber : slider.min;
  setPlayback(playback);
  while (slider.playback === playback) {
    await Promise.all([selectMinute(minute), new Promise((resolve) => setTimeout(resolve, PLAYBACK_FRAME_MS))]);
    if (slider.playback === playback && range.valueAsNumber >= slider.max) setPlayback(null);
    minute = Math.min(slider.max, range.valueAsNumber + Number($("time-speed").value));
  }
}
