{
  const panel = document.currentScript.previousElementSibling;
  const { values, caps, sentences } = JSON.parse(panel.dataset.outcomes);
  const [value, cap] = panel.querySelectorAll("input");
  const [valueText, capText, outcome] = panel.querySelectorAll("strong, output");
  const show = () => {
    valueText.textContent = value.ariaValueText = values[value.value];
    capText.textContent = cap.ariaValueText = caps[cap.value];
    outcome.textContent = sentences[value.value][cap.value];
  };
  panel.addEventListener("input", show);
  panel.hidden = false;
  show();
}
